// The rows of the tables of targets and cards as the public API shows them.
#ifndef DOTPTX_TARGET_PUBLIC_H
#define DOTPTX_TARGET_PUBLIC_H

#include "Target/target.h"

#include <dotptx/dotptx.h>

const dotptx_target *target_public(const Target *row); // NULL stays NULL.
const Target *target_row(const dotptx_target *target);

#endif
