// Which image a GPU would run, and how well.
#ifndef DOTPTX_CUDA_VERDICT_H
#define DOTPTX_CUDA_VERDICT_H

#include "Cuda/image.h"

typedef VEC(const Image *) ImageList;

// Those that run there, in the driver's order: cubins before PTX, and the newest first.
ImageList images_for(Arena *arena, const ImageFile *file, Arch gpu);

typedef struct {
  dotptx_fitness fitness;
  const Image *image; // NULL if none runs.
  const char *reason;
} Verdict;

// A suffix on `gpu` says what a recompile would be for, and changes nothing about what runs.
Verdict images_judge(Arena *arena, const ImageFile *file, Arch gpu);

#endif
