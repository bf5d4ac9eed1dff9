#ifndef DOTPTX_TOOLCHAIN_BUILD_ID_H
#define DOTPTX_TOOLCHAIN_BUILD_ID_H

// Hexadecimal digits that differ for every build of the program or library that holds this code.
const char *build_id(void);

#endif
