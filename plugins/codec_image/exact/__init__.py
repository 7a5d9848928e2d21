"""What makes a lossy picture model exact: the scale, the pins, and the latents that join them to the ending."""
