"""When prequent was imported. A file that has changed since may not be what a program imported."""

import time

IMPORTED_AT = time.time()
