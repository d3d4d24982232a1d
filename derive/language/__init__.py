"""What a statement is made of: the Model, its functions, laws and matrices, and how they print."""
