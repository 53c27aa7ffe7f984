"""Labels and maps carried between anatomy, surface and functional grid."""
