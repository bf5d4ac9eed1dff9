// Facts of the instruction set that are the same on every GPU that has the instruction. Those that differ are
// columns of the table in target.c.
#ifndef DOTPTX_TARGET_ISA_H
#define DOTPTX_TARGET_ISA_H

// Warps and registers.
enum {
  WARPGROUP_BITS = 2,
  WARPGROUP = 1 << WARPGROUP_BITS, // The warps that share a wgmma, or trade their registers together.
  SM_REGISTERS = 65536,
  REGISTER_BYTES = 4,
  FEWEST_REGISTERS = 24, // Of a thread.
  MOST_REGISTERS = 255,
  MOST_TRADED_REGISTERS = 256, // That setmaxnreg may ask for,
  REGISTER_STEP = 8,           // in multiples of this.
  // ptxas refuses an instruction whose operand does not fit a thread's registers with this many to spare.
  REGISTERS_BESIDE_OPERAND = 32,
};

// Launches.
enum {
  MOST_BLOCKS_ALONG_Y_OR_Z = 65535,
  LAUNCH_ANSWER_BYTES = 16,   // What clusterlaunchcontrol.try_cancel writes.
  MOST_MULTIPROCESSORS = 256, // No GPU has had more.
  MOST_PARAMETER_BYTES = 32764,
  MOST_SMALL_PARAMETER_BYTES = 4352, // More need PTX_LARGE_PARAMETERS.
};

// Global memory.
enum {
  SECTOR_BYTES = 32,
  LINE_BYTES = 128,
  LEAST_COPY_BYTES = 4, // Of one cp.async.
};

// Shared memory.
enum {
  SWIZZLE_PERIOD = 1024, // The widest swizzle repeats after so many bytes.
  MBARRIER_BYTES = 8,
};

// TMA.
enum {
  TENSOR_MAP_BYTES = 128,
  TENSOR_MAP_ALIGNMENT = 64,
  TMA_MOST_RANK = 5,
  TMA_STRIDE_BITS = 40,    // A stride is below 2^40 bytes.
  TMA_BOX_BITS = 8,        // A box has at most 256 elements along each dimension.
  TMA_BOX_ALIGNMENT = 128, // In shared memory.
  TMA_GATHER_BITS = 2,     // One instruction gathers or scatters four rows.
};

// Tensor memory.
enum {
  TMEM_LEAST_COLUMNS = 32,        // Of an allocation.
  TMEM_MOST_SHARED_COLUMNS = 512, // A larger allocation is exclusive: the only one on its SM.
  TMEM_ADDRESS_BYTES = 4,         // tcgen05.alloc writes its result to shared memory.
};

// The first PTX version that has each thing, times ten. An MMA's is in its row of Mma/forms.c.
enum {
  PTX_16_BIT_ATOMICS = 63,
  PTX_LDMATRIX = 65,
  PTX_EVICTION_HINTS = 74,
  PTX_MASKED_COPY = 75,
  PTX_BF16_ATOMICS = 78,
  PTX_ELECT = 80,
  PTX_PROXY_FENCE = 80,
  PTX_SETMAXNREG = 80,
  PTX_FP8_CONVERSIONS = 81,
  PTX_LARGE_PARAMETERS = 81,
  PTX_VECTOR_ATOMICS = 81,
  // Older assemblers know tensormap.replace too, but take its strides in units of 16 bytes.
  PTX_TENSOR_MAP_STRIDES_IN_BYTES = 85,
};

#endif
