"""Encoding models, which predict the responses to images."""
