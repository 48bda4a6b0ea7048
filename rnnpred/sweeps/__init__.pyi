from .choosing import HeldOut as HeldOut
from .choosing import best as best
from .choosing import held_out as held_out
from .choosing import means as means
from .comparing import Comparison as Comparison
from .comparing import compare as compare
from .netcdf import load as load
from .netcdf import save as save
