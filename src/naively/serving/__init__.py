"""The HTTP server of `naively serve` and `naively label`. It needs the extra `serve`."""
