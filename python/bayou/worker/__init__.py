"""What runs in the processes that the server starts. The binary carries these modules."""
