"""Turns a folder of documents into chunks. It reports figures and judges nothing."""
