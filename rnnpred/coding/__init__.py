"""Speech coding with any predictor: ADPCM, and the length of a lossless code."""

from rnnpred.coding import adpcm as adpcm
