#pragma once

#include "inventory.h"

/* `count` devices and their links, all zero, for inventory_free(); NULL if memory ran out. */
struct inventory *inventory_new(size_t count);
