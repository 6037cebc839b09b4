"""Camera images, bird's-eye pictures and video, drawn on the CPU with no OpenGL or display."""
