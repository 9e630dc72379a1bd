"""`gradsense probe --models`: every module class in a file or folder."""
