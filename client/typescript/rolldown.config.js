// Bundles the package with Emscripten's module, whose path is in LIBBATON_MODULE.
export default {
  input: 'src/index.ts',
  resolve: { alias: { libbaton: process.env.LIBBATON_MODULE } },
  output: { file: 'build/baton.mjs', minify: true },
};
