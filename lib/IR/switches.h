// The transformations that users can turn on and off by name.
#ifndef DOTPTX_IR_SWITCHES_H
#define DOTPTX_IR_SWITCHES_H

#include "IR/compile.h"

typedef enum {
  SWITCH_OVERLAP_MMA,
  SWITCH_OVERLAP_TILES,
  SWITCH_TILE_EPILOGUE,
  SWITCH_WARP_SPECIALIZE,
  SWITCH_OVERLAP_SOFTMAX,
  SWITCH_DOUBLE_ACCUMULATOR,
  SWITCH_MULTICAST,
  SWITCH_TWO_CTA,
  SWITCH_PREFETCH_FRAGMENTS,
  SWITCH_COUNT
} Switch;

typedef enum {
  SET_OFF,      // By name.
  SET_UNPROVEN, // Off unless the kernel's source asks: no GPU of this kind has shown a gain.
  SET_AUTO,     // Wherever it is expected to pay.
  SET_ON,       // By name: wherever it is possible.
} Setting;

bool check_switches(Compile *c, MlirLocation loc); // Fails on a name that does not exist.
Setting setting_of(const Compile *c, Switch which);
static inline bool is_on(const Compile *c, Switch which) { return setting_of(c, which) >= SET_AUTO; }
// A note that begins with the switch's name.
void note_switch(Compile *c, Switch which, MlirLocation loc, const char *format, ...)
    __attribute__((format(printf, 4, 5)));

#endif
