/* Translates SDL keyboard, mouse and gamepad events to Baton input. */
#include "controls.h"

#include "world.h"

enum { STICK_DEAD_ZONE = 7000, TRIGGER_PULLED = 10000 };

static const struct {
    SDL_Scancode scancode;
    enum key key;
} bindings[] = {
    {SDL_SCANCODE_W, KEY_UP},      {SDL_SCANCODE_UP, KEY_UP},       {SDL_SCANCODE_S, KEY_DOWN},
    {SDL_SCANCODE_DOWN, KEY_DOWN}, {SDL_SCANCODE_A, KEY_LEFT},      {SDL_SCANCODE_LEFT, KEY_LEFT},
    {SDL_SCANCODE_D, KEY_RIGHT},   {SDL_SCANCODE_RIGHT, KEY_RIGHT}, {SDL_SCANCODE_SPACE, KEY_FIRE},
    {SDL_SCANCODE_E, KEY_BEAM},
};

void controls_watch_gamepads(const SDL_Event *event) {
    if (event->type == SDL_CONTROLLERDEVICEADDED) SDL_GameControllerOpen(event->cdevice.which);
    if (event->type == SDL_CONTROLLERDEVICEREMOVED)
        SDL_GameControllerClose(SDL_GameControllerFromInstanceID(event->cdevice.which));
}

static void send_key(baton *net, const SDL_KeyboardEvent *event) {
    for (size_t i = 0; i < SDL_arraysize(bindings); i++)
        if (bindings[i].scancode == event->keysym.scancode)
            baton_set_key(net, BATON_SELF, (int)bindings[i].key, event->state == SDL_PRESSED);
}

static void send_axis(baton *net, const SDL_ControllerAxisEvent *event) {
    const int value = abs(event->value) > STICK_DEAD_ZONE ? event->value : 0;
    if (value != 0) baton_set_mouse(net, BATON_SELF, 0, 0, false); /* the mouse no longer aims */
    switch (event->axis) {
    case SDL_CONTROLLER_AXIS_LEFTX: baton_set_axis(net, BATON_SELF, AXIS_MOVE_X, value); break;
    case SDL_CONTROLLER_AXIS_LEFTY: baton_set_axis(net, BATON_SELF, AXIS_MOVE_Y, value); break;
    case SDL_CONTROLLER_AXIS_RIGHTX: baton_set_axis(net, BATON_SELF, AXIS_AIM_X, value); break;
    case SDL_CONTROLLER_AXIS_RIGHTY: baton_set_axis(net, BATON_SELF, AXIS_AIM_Y, value); break;
    case SDL_CONTROLLER_AXIS_TRIGGERLEFT:
        baton_set_key(net, BATON_SELF, KEY_BEAM, value > TRIGGER_PULLED);
        break;
    default: baton_set_key(net, BATON_SELF, KEY_FIRE, value > TRIGGER_PULLED); break;
    }
}

void controls_send(baton *net, const SDL_Event *event) {
    switch (event->type) {
    case SDL_KEYDOWN:
    case SDL_KEYUP: send_key(net, &event->key); break;
    case SDL_MOUSEMOTION:
        baton_set_mouse(net, BATON_SELF, event->motion.x, event->motion.y, true);
        break;
    case SDL_MOUSEBUTTONDOWN:
    case SDL_MOUSEBUTTONUP:
        baton_set_key(net, BATON_SELF,
                      event->button.button == SDL_BUTTON_RIGHT ? KEY_BEAM : KEY_FIRE,
                      event->button.state == SDL_PRESSED);
        break;
    case SDL_CONTROLLERAXISMOTION: send_axis(net, &event->caxis); break;
    default: break;
    }
}

void controls_release_keys(baton *net) {
    for (size_t i = 0; i < SDL_arraysize(bindings); i++)
        baton_set_key(net, BATON_SELF, (int)bindings[i].key, false);
}
