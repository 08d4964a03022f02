"""The stream's messages, sockets and keys, which both ends share."""
