"""Why two records differ. A cause is named only with its proof."""
