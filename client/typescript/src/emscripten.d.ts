// The module that Emscripten generates from libbaton. The bundler resolves its name.
declare module 'libbaton' {
  export default function createModule(): Promise<unknown>;
}
