#include "model/value_faults.h"
