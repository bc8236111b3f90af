/* Model names, from the system's id databases. */
#pragma once

#include "scan.h"

/* Names the model of every candidate whose driver did not. */
void models_assign(struct scan *scan);

/* The name in a line of libdrm's amdgpu.ids if the line is for that chip, else NULL. */
const char *amdgpu_ids_match(const char *line, unsigned device, int revision);

/* Makes "Intel Arc A770" of the brand "Intel" and pci.ids' "DG2 [Arc A770]". */
void model_from_pci_name(char *model, size_t size, const char *brand, const char *name);
