#include "Emulator/emulator.h"

static const EmuWaiver waivers[] = {
    {"tcgen05-fence", "Triton orders tcgen05 operations across threads without tcgen05.fence"},
};

const EmuWaiver *emu_waivers(size_t *count) {
  *count = COUNT_OF(waivers);
  return waivers;
}
