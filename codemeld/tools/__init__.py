"""What the model can call. A tool describes its effects and acts; it never asks or checks."""
