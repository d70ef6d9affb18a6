// A value that several components watch.

import { useLayoutEffect, useState } from "preact/hooks";

/** @template T */
export class Shared {
  /** @type {Set<(value: T) => void>} */
  #watchers = new Set();

  /** @param {T} value */
  constructor(value) {
    this.value = value;
  }

  /** @param {T} value */
  set(value) {
    this.value = value;
    for (const watcher of [...this.#watchers]) watcher(value);
  }

  /**
   * Returns the function that ends the watching.
   * @param {(value: T) => void} watcher
   */
  watch(watcher) {
    this.#watchers.add(watcher);
    return () => void this.#watchers.delete(watcher);
  }
}

/**
 * @template T
 * @param {Shared<T>} shared
 */
export function useShared(shared) {
  const [, show] = useState(shared.value);
  useLayoutEffect(() => {
    show(shared.value);
    return shared.watch(show);
  }, [shared]);
  return shared.value;
}
