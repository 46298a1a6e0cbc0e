"""What every layer needs: errors, limits, the cache, downloads, small files and devices."""
