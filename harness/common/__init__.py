"""What every package shares: errors, paths, text, array types and the QR decomposition."""
