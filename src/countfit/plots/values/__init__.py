"""The values behind the plots. However many rows there are, each table stays small."""
