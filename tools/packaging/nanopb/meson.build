# nanopb's encoder, from the system or else from the wrap. The library takes a private copy whose
# symbols begin with ons_pb_, so that a host's own nanopb, of any version or configuration, neither
# clashes with it nor stands in for it. A nanopb that cannot be copied (a shared library, or a
# parent project's subproject) is linked as any other dependency.
#
# Sets nanopb (what to compile with), and nanopb_objects and nanopb_generated (the private copy).

nanopb_symbols = [
  'pb_default_field_callback',
  'pb_encode',
  'pb_encode_ex',
  'pb_encode_fixed32',
  'pb_encode_fixed64',
  'pb_encode_float_as_double',
  'pb_encode_string',
  'pb_encode_submessage',
  'pb_encode_svarint',
  'pb_encode_tag',
  'pb_encode_tag_for_field',
  'pb_encode_varint',
  'pb_field_iter_begin',
  'pb_field_iter_begin_const',
  'pb_field_iter_begin_extension',
  'pb_field_iter_begin_extension_const',
  'pb_field_iter_find',
  'pb_field_iter_find_extension',
  'pb_field_iter_next',
  'pb_get_encoded_size',
  'pb_ostream_from_buffer',
  'pb_validate_utf8',
  'pb_write',
]
rename_in_source = []
rename_in_object = []
foreach symbol : nanopb_symbols
  rename_in_source += f'-D@symbol@=ons_@symbol@'
  rename_in_object += f'--redefine-sym=@symbol@=ons_@symbol@'
endforeach

nanopb_objects = []
nanopb_generated = []

nanopb = dependency('', required: false)
if get_option('wrap_mode') != 'forcefallback' and 'nanopb' not in get_option('force_fallback_for')
  nanopb = cc.find_library('protobuf-nanopb', has_headers: 'pb_encode.h', required: false)
endif

if not nanopb.found()
  nanopb_project = subproject('nanopb')
  nanopb = nanopb_project.get_variable('nanopb_dep')
  nanopb_sources = nanopb_project.get_variable('nanopb_encoder_sources', [])
  if nanopb_sources.length() > 0
    nanopb = declare_dependency(
      compile_args: rename_in_source,
      dependencies: nanopb.partial_dependency(includes: true),
    )
    nanopb_objects = static_library(
      'private-nanopb',
      nanopb_sources,
      c_args: section_args + cc.get_supported_arguments('-w'),
      dependencies: nanopb,
      gnu_symbol_visibility: 'hidden',
      override_options: separate_files,
      pic: pic,
    ).extract_all_objects(recursive: false)
  endif
elif not windows and cc.get_linker_id() in ['ld.bfd', 'ld.gold', 'ld.lld', 'ld.mold']
  archive = run_command(cc.cmd_array(), '-print-file-name=libprotobuf-nanopb.a', check: false)
  archive = archive.stdout().strip()
  objcopy = run_command(cc.cmd_array(), '-print-prog-name=objcopy', check: false)
  objcopy = find_program(objcopy.stdout().strip(), required: false)
  # The compiler's own archive is the one that was found, unless flags lead somewhere else.
  redirected = false
  foreach flag : get_option('c_link_args')
    redirected = redirected or flag.startswith('-L') or flag.startswith('--sysroot') or flag == '-m32'
  endforeach
  if fs.is_absolute(archive) and objcopy.found() and not redirected
    encoder_only = ['-r', '-nostdlib', '-Wl,-u,pb_write']
    encoder = custom_target(
      input: archive,
      output: 'encoder.o',
      command: [cc.cmd_array(), encoder_only, '@INPUT@', '-o', '@OUTPUT@'],
    )
    nanopb_generated = custom_target(
      input: encoder,
      output: 'private-nanopb.o',
      command: [objcopy, rename_in_object, '-w', '--localize-symbol=pb_*', '@INPUT@', '@OUTPUT@'],
    )
    nanopb = declare_dependency(compile_args: rename_in_source)
  endif
endif
