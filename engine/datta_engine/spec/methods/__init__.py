"""What each of our methods declares, one file a method. The registry finds every `MethodSpec` in this package."""
