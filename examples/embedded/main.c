// A program with a kernel in it. It needs only the C library and, to use a GPU, the CUDA driver.
#include "matmul.h"

#include <stdio.h>

enum { M = 200, N = 176, K = 208, TILE = 128 };
static uint16_t a[M * K], b[K * N], c[M * N]; // Of f16.

int main(void) {
  const uint16_t one = 0x3c00, k_as_f16 = 0x5a80;
  for (int i = 0; i < M * K; i++)
    a[i] = one;
  for (int i = 0; i < K * N; i++)
    b[i] = one;

  dotptx_launch launch = {.size = sizeof launch,
                          .grid = {(M + TILE - 1) / TILE, (N + TILE - 1) / TILE},
                          .device = DOTPTX_DEVICE_AUTO};
  dotptx_error *error =
      matmul_launch(&launch, dotptx_host_memory(a, sizeof a), dotptx_host_memory(b, sizeof b),
                    dotptx_host_memory(c, sizeof c), M, N, K);
  if (error) {
    (void)fprintf(stderr, "%s\n", dotptx_error_message(error));
    dotptx_error_free(error);
    return 1;
  }
  int wrong = 0;
  for (int i = 0; i < M * N; i++)
    wrong += c[i] != k_as_f16;
  printf("%d of %d results are wrong\n", wrong, M * N);
  return wrong > 0;
}
