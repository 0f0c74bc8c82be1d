"""What clients need to run models where the real package, which has much more, is absent."""
