/* Draws a dump's graphs with Graphviz. */
#ifndef FUSEGRAPH_TOOLS_RENDER_H
#define FUSEGRAPH_TOOLS_RENDER_H

/* Writes a .svg beside each .dot in the folder. A picture that cannot be made is only a note. */
void render_folder(const char *folder);

#endif
