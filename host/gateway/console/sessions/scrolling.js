// Keeps a reader's place in a conversation that grows at both ends.

import { useLayoutEffect, useRef, useState } from "preact/hooks";

/** A reader this close to the end follows it. */
const NEAR_END_PX = 60;

/**
 * Gives the attributes of the element that scrolls. It starts at the step marked `.target` if there is an `at`.
 * @param {Api.Conversation | undefined} conversation
 * @param {number | undefined} at
 */
export function useScrolling(conversation, at) {
  const ref = useRef(/** @type {HTMLElement | null} */ (null));
  const place = useRef({ follows: !at, top: 0, hasSteps: false, hasLater: false }).current;
  const [isAtEnd, setAtEnd] = useState(true);
  place.hasLater = Boolean(conversation?.later);
  // Measured before the new steps are in the page.
  const fromEnd = ref.current ? ref.current.scrollHeight - ref.current.scrollTop : 0;

  const toEnd = () => {
    place.follows = true;
    ref.current?.scrollTo(0, ref.current.scrollHeight);
  };
  const isNearEnd = () => {
    const { scrollHeight = 0, scrollTop = 0, clientHeight = 0 } = ref.current ?? {};
    return !place.hasLater && scrollHeight - scrollTop - clientHeight < NEAR_END_PX;
  };
  const onScroll = () => {
    if (!ref.current || !place.hasSteps) return;
    const { scrollTop } = ref.current;
    // Content that has just grown leaves a follower far from the end too, so only scrolling up stops the following.
    place.follows = isNearEnd() || (place.follows && scrollTop >= place.top);
    place.top = scrollTop;
    setAtEnd(place.follows);
  };
  /**
   * A line that is opened stays where it is.
   * @param {Event} event
   */
  const onClick = (event) => {
    if (event.target instanceof Element && event.target.closest("summary")) place.follows = false;
  };

  useLayoutEffect(() => {
    const observer = new ResizeObserver(() => (place.follows ? toEnd() : setAtEnd(isNearEnd())));
    for (const box of [ref.current, ref.current?.firstElementChild]) if (box) observer.observe(box);
    return () => observer.disconnect();
  }, []);
  useLayoutEffect(() => {
    if (!ref.current || !conversation?.steps.length) return;
    if (place.hasSteps) ref.current.scrollTop = ref.current.scrollHeight - fromEnd;
    else if (at) ref.current.querySelector(".target")?.scrollIntoView({ block: "start" });
    else toEnd();
    place.hasSteps = true;
    onScroll();
  }, [conversation?.steps[0]?.id]);
  return { attributes: { ref, onScroll, onClick }, isAtEnd, toEnd };
}
