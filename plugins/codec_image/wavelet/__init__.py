"""The model `image`: wavelet bit planes, a learned integer prior and a learned synthesis."""
