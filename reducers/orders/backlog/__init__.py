"""What is known of the orders, and of the links between them."""
