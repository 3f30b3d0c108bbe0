"""`storystate test`: plays an author's scenarios through a scratch service, as a frontend would."""
