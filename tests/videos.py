"""Real encoded videos for the tests, and a live stream of them on this machine."""

import io
import threading
import time
from contextlib import suppress
from fractions import Fraction
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import av
import numpy as np
from PIL import Image

LOSSLESS = {"codec": "ffv1", "pixels": "bgr0"}


def pictures(count, width=48, height=32):
    """Pictures of coloured blocks. No two are alike, and none looks the same turned or mirrored."""
    blocks = np.random.default_rng(0).integers(30, 226, (count, height // 16, width // 16, 3), np.uint8)
    return blocks.repeat(16, 1).repeat(16, 2)


def write_video(path, frames, codec="libx264", pixels="yuv420p", times=None, rate=10, prepare=None, **more):
    """Encode RGB arrays or PyAV frames. `times` are in milliseconds, and `prepare` may change the stream first."""
    frames = [frame if isinstance(frame, av.VideoFrame) else av.VideoFrame.from_ndarray(frame) for frame in frames]
    with av.open(path if isinstance(path, io.BytesIO) else str(path), "w", more.get("form"), more.get("muxer")) as file:
        stream = file.add_stream(codec, rate, more.get("encoder"))
        stream.width, stream.height, stream.pix_fmt = frames[0].width, frames[0].height, pixels
        stream.codec_context.thread_count = 1
        unit = stream.codec_context.time_base = Fraction(1, 1000 if times else rate)
        if prepare:
            prepare(stream)
        for number, frame in enumerate(frames):
            frame.pts, frame.time_base = times[number] if times else number, unit
            file.mux(stream.encode(frame))
        file.mux(stream.encode())
    return path


def write_frames(folder, frames, first=0):
    Path(folder).mkdir(parents=True, exist_ok=True)
    for number, frame in enumerate(frames, first):
        Image.fromarray(frame).save(f"{folder}/frame{number}.png")
    return folder


class Camera(ThreadingHTTPServer):
    """Sends frames over HTTP as a network camera does. Each is a flat grey, a little lighter than the one before."""

    daemon_threads = True

    def __init__(self, port=0, form="mpjpeg", rate=100, frames=None):
        """After `frames` frames it falls silent, but keeps the connection."""
        super().__init__(("127.0.0.1", port), _Sender)
        self.form, self.rate, self.frames = form, rate, frames
        self.url = f"http://127.0.0.1:{self.server_port}/live"
        self.requests = []
        """Each request's path and its Authorization header."""
        self.off = threading.Event()
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def server_close(self):
        self.off.set()
        self.shutdown()
        super().server_close()


class _Sender(BaseHTTPRequestHandler):
    def do_GET(self):
        camera = self.server
        camera.requests.append((self.path, self.headers.get("Authorization")))
        if self.path.startswith("/live/private") and self.headers.get("Authorization") != "Basic bWU6aHVudGVyMg==":
            self.send_response(401)  # the password is hunter2
            self.send_header("WWW-Authenticate", 'Basic realm="camera"')
            self.end_headers()
            return
        self.send_response(200)
        if camera.form == "mpjpeg":
            self.send_header("Content-Type", "multipart/x-mixed-replace;boundary=ffmpeg")
        self.end_headers()
        with suppress(OSError, av.FFmpegError):
            self._send_frames(camera)
        camera.off.wait()

    def _send_frames(self, camera):
        sent, jpeg = io.BytesIO(), camera.form == "mpjpeg"
        with av.open(sent, "w", camera.form, {"flush_packets": "1"}) as file:
            options = None if jpeg else {"tune": "zerolatency", "g": "10"}
            stream = file.add_stream("mjpeg" if jpeg else "libx264", camera.rate, options)
            stream.width, stream.height, stream.pix_fmt = 32, 32, "yuvj420p" if jpeg else "yuv420p"
            for number in range(camera.frames or 10**9):
                frame = av.VideoFrame.from_ndarray(np.full((32, 32, 3), number * 4 % 256, np.uint8))
                frame.pts = number
                file.mux(stream.encode(frame))
                self.wfile.write(sent.getvalue())
                sent.seek(0)
                sent.truncate()
                if camera.off.wait(1 / camera.rate):
                    return

    def log_message(self, *args):
        pass


def until(condition, seconds=30):
    """Wait for something that another thread brings about."""
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)
