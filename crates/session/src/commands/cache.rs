//! CACHE, REFRESH and their kin. A temporary view keeps its rows. Anything else is only marked: its
//! files give the same rows, and can be pruned.

use std::sync::Arc;

use bayou_spark::Cache;
use bayou_spark::plan::{Aggregate, CreateView, Expr, Grouping, Node, Query, Read};
use bayou_types::Name;

use super::views;
use crate::lookup::Object;
use crate::scope::Scope;
use crate::session::Marked;
use crate::view::View;
use crate::{ErrorKind, Result, Session};

pub async fn keep(
    scope: &Scope<'_>,
    name: &Name,
    view: Option<&CreateView>,
    is_lazy: bool,
) -> Result<()> {
    if let Some(view) = view {
        views::create(scope, view).await?;
    }
    let (session, object) = (scope.session, Scope::new(scope.session)?.object(name).await?);
    if cache_of(session, &object).is_none() {
        let cache = session.new_cache();
        match &object {
            Object::View(view) if let Some(frame) = view.query.underlying() => {
                frame.set_cache(cache);
            }
            Object::View(view) if view.is_temporary() => {
                let cached = Object::View(View { cache: Some(cache), ..view.clone() });
                let key = view.name.last().to_owned();
                scope.change_temporary(&view.name, |views| views.insert(key, cached));
            }
            _ => {
                let marked = Marked { cache, listed: None };
                session.update(|state| state.marked.insert(object.name().clone(), marked));
            }
        }
    }
    match object {
        Object::View(view) if !is_lazy && view.is_temporary() => {
            session.query(&count_of(name)).await?.discard().await
        }
        Object::Table(source) if !source.is_delta() => {
            Scope::new(session)?.files_of(source).await.map(drop)
        }
        _ => Ok(()),
    }
}

pub async fn refresh(scope: &Scope<'_>, name: &Name) -> Result<()> {
    match scope.object(name).await? {
        Object::Table(source) => {
            source.location.iter().for_each(|it| scope.warehouse.listings.written(&it.place()))
        }
        Object::View(_) => {
            for listing in scope.cx().resolver().listings(&count_of(name)).await {
                listing.outdate();
                scope.warehouse.listings.written(&listing.place);
            }
        }
    }
    Ok(())
}

pub fn refresh_path(scope: &Scope<'_>, path: &str) -> Result<()> {
    scope.warehouse.listings.written(&scope.warehouse.locate(path)?.place());
    Ok(())
}

pub async fn release(scope: &Scope<'_>, name: &Name, if_exists: bool) -> Result<()> {
    match scope.object(name).await {
        Ok(object) => cache_of(scope.session, &object).iter().for_each(Cache::release),
        Err(error) if if_exists && error.kind == ErrorKind::NotFound => {}
        Err(error) => return Err(error),
    }
    Ok(())
}

impl Session {
    pub async fn is_cached(&self, name: &Name) -> Result<bool> {
        Ok(cache_of(self, &Scope::new(self)?.object(name).await?).is_some())
    }
}

fn cache_of(session: &Session, object: &Object) -> Option<Cache> {
    let cache = match object {
        Object::View(view) if let Some(frame) = view.query.underlying() => frame.cache(),
        Object::View(view) if view.is_temporary() => view.cache.clone(),
        _ => session.state().marked.get(object.name()).map(|it| it.cache.clone()),
    };
    cache.filter(Cache::is_live)
}

fn count_of(name: &Name) -> Query {
    let input = Arc::new(Node::Read(Read::from(name.clone())).into());
    let items = vec![Expr::call("count", vec![Expr::star()])];
    let grouping = Grouping::Keys(Vec::new());
    Node::Aggregate(Box::new(Aggregate { input, grouping, items, having: None })).into()
}
