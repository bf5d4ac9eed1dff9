// Why an access to global memory is narrow, in the terms of the kernel's source.
//
// The *suspects* are the values that its address and its mask are computed from, and of which too little is
// known: parameters, loaded numbers and quotients. The analysis that decided the width (axis.h) runs again as
// if all were aligned, and then lets one go at a time. Those that the width depends on are the cause, so the
// advice is known to work. The same is tried with each parameter as a stride of 1.
#ifndef DOTPTX_ANALYSIS_NARROWNESS_H
#define DOTPTX_ANALYSIS_NARROWNESS_H

#include "Analysis/access.h"

// The reason has a fix unless the access is narrow by its nature, as a gather is. `wanted_bytes` is more than
// any layout gives it.
Reason why_narrow(Compile *c, const AxisTable *axes, Op op, int wanted_bytes);

#endif
