"""The formats and servers that items are exported to."""
