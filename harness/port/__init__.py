"""`r2check port`: generate a Python script for a case, and verify it against R before writing it."""
