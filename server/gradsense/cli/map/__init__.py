"""`gradsense map`, and the forms in which any command shows a gradient map."""
