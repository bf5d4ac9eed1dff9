// Checking the options, and the transformations that they turn on and off by name.
#ifndef DOTPTX_IR_SWITCHES_H
#define DOTPTX_IR_SWITCHES_H

#include "IR/findings.h"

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
  SWITCH_TAKE_TURNS,
  SWITCH_PROMOTE_TMA,
  SWITCH_STEAL_WORK,
  SWITCH_HIDE_LATENCY,
  SWITCH_COUNT
} Switch;

// Names a count that is out of range, or an unknown transformation; or else returns NULL.
const char *options_problem(Arena *arena, const Options *options);
bool is_on(const Compile *c, Switch which);
bool is_forced(const Compile *c, Switch which);   // By name.
bool is_disabled(const Compile *c, Switch which); // By name, which overrules the kernel's source too.
// A note that begins with the switch's name.
void note_switch(Compile *c, Switch which, MlirLocation loc, const char *format, ...)
    __attribute__((format(printf, 4, 5)));
// Slow if the options ask for it by name.
Weight weight_of_missing(const Compile *c, Switch which);
void note_not_done(Compile *c, Switch which, MlirLocation loc, Weight weight, Reason why);
// For each that the options ask for, and for which no pass has met so much as a candidate.
void note_unused_switches(Compile *c, MlirLocation loc);

#endif
