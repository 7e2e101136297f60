torch_files = [
  '__init__.py',
  '_assembly.py',
  '_backend.py',
  '_host.py',
  '_lowering.py',
  '_nodes.py',
  '_options.py',
  '_outline.py',
  '_parts.py',
  '_report.py',
  '_schedule.py',
  '_sizes.py',
  '_table.py',
]
foreach name : torch_files
  python_package += fs.copyfile(name)
endforeach
if install_python
  python_installation.install_sources(torch_files, subdir: 'fusegraph/torch')
endif
subdir('_rows')
