"""Runs every suite within a time budget, and keeps the nights in a static site."""
