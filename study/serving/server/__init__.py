"""The HTTP server: an ASGI application around a `SavedModel`. It needs the serve extra."""
