sources += files(
  'mapped_write.c',
  'path.c',
  'posix.c',
  'posix_lock.c',
  'posix_map.c',
  'posix_permissions.c',
  'windows.c',
  'windows_map.c',
)
