"""Find the numbers that R prints or writes in what the port prints or writes."""
