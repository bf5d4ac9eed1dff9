#include "Cuda/driver.h"

#include <pthread.h>

enum { ATTRIBUTE_MULTIPROCESSORS = 16, ATTRIBUTE_MAJOR = 75, ATTRIBUTE_MINOR = 76 };

static Cuda cuda;

const char *cuda_describe(int error) {
  const char *text = NULL;
  cuda_driver()->cuGetErrorString(error, &text);
  return text ? text : "unknown error";
}

static int not_supported(void) { return CUDA_NOT_SUPPORTED; }

static void *find_optional(const Library *library, const char *name) {
  void *function = dlsym(library->handle, name);
  return function ? function : (void *)not_supported;
}
#define LOAD_OR_STUB(name, ...) .name = (int (*)(__VA_ARGS__))find_optional(&library, #name),

static int describe_device(int ordinal, CudaDevice *device) {
  int major = 0, minor = 0, multiprocessors = 0, error = cuda.cuDeviceGet(&device->handle, ordinal);
  if (error)
    return error;
  cuda.cuDeviceGetName(device->name, sizeof device->name - 1, device->handle);
  cuda.cuDeviceGetAttribute(&major, ATTRIBUTE_MAJOR, device->handle);
  cuda.cuDeviceGetAttribute(&minor, ATTRIBUTE_MINOR, device->handle);
  cuda.cuDeviceGetAttribute(&multiprocessors, ATTRIBUTE_MULTIPROCESSORS, device->handle);
  device->compute_capability = 10 * major + minor;
  device->multiprocessors = (uint32_t)multiprocessors;
  return 0;
}

static const char *open_driver(void) {
  static const char name[] = "libcuda.so.1";
  Library library = library_open(name, "");
  if (!library.handle)
    return "the CUDA driver (libcuda.so.1) is not installed";
  cuda = (Cuda){.path = name, CUDA_NEEDED_FUNCTIONS(LOAD_FUNCTION) CUDA_OPTIONAL_FUNCTIONS(LOAD_OR_STUB)};
  if (!library.is_complete)
    return "the CUDA driver is too old";
  Dl_info found;
  if (dladdr((void *)cuda.cuInit, &found))
    cuda.path = found.dli_fname;
  int release = 0, count = 1, error = cuda.cuInit(0);
  cuda.cuDriverGetVersion(&release);
  cuda.release = (uint32_t)release;
  if (!error)
    cuda.cuDeviceGetCount(&count);
  while (!error && (int)cuda.device_count < count && cuda.device_count < CUDA_MAX_DEVICES)
    if (!(error = describe_device((int)cuda.device_count, &cuda.devices[cuda.device_count])))
      cuda.device_count++;
  if (cuda.device_count)
    return NULL;
  const char *text = NULL;
  if (error)
    cuda.cuGetErrorString(error, &text);
  return text ? text : "the CUDA driver shows no device";
}

static void open_once(void) { cuda.absent = open_driver(); }

const Cuda *cuda_driver(void) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, open_once);
  return &cuda;
}

const CudaDevice *cuda_current_device(void) {
  int handle;
  if (cuda_driver()->cuCtxGetDevice(&handle) == 0)
    for (size_t i = 0; i < cuda.device_count; i++)
      if (cuda.devices[i].handle == handle)
        return &cuda.devices[i];
  return &cuda.devices[0];
}

int cuda_context_open(CudaContext *out) {
  *out = (CudaContext){.device = cuda_current_device()};
  if (cuda.cuCtxGetCurrent(&out->handle) == 0 && out->handle)
    return 0;
  int error = cuda.cuDevicePrimaryCtxRetain(&out->handle, out->device->handle);
  out->is_retained = !error;
  return error;
}

void cuda_context_close(CudaContext *context) {
  if (context->is_retained)
    cuda_driver()->cuDevicePrimaryCtxRelease_v2(context->device->handle);
  *context = (CudaContext){0};
}

int cuda_enter(const CudaContext *context) { return cuda_driver()->cuCtxPushCurrent_v2(context->handle); }

void cuda_leave(void) {
  void *context;
  cuda.cuCtxPopCurrent_v2(&context);
}
