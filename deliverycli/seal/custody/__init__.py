"""A test that someone else keeps."""
