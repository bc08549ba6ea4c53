"""What a crawl leaves behind: the job folder, the stored items, and the ways to get them out."""
