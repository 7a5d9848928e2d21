"""What each file format says of its samples, and how it stores what a stream says of them."""
